<Annotations>
	<Annotation Id="1" Name="Red" ReadOnly="0" NameReadOnly="0" LineColorReadOnly="0" Incremental="0" Type="4" LineColor="200" Visible="1" Selected="0" MarkupImagePath="" MacroName="">
		<Attributes/>
		<Regions>
			<RegionAttributeHeaders>
				<AttributeHeader Id="9999" Name="Region" ColumnWidth="-1"/>
				<AttributeHeader Id="9997" Name="Length" ColumnWidth="-1"/>
				<AttributeHeader Id="9996" Name="Area" ColumnWidth="-1"/>
				<AttributeHeader Id="9998" Name="Text" ColumnWidth="-1"/>
			</RegionAttributeHeaders>
			<Region Id="1" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="115.5" Area="1047.6" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="1">
				<Attributes/>
				<Vertices>
					<Vertex X="63.5" Y="50" Z="0"/>
					<Vertex X="62.09" Y="42.92" Z="0"/>
					<Vertex X="58.08" Y="36.92" Z="0"/>
					<Vertex X="52.08" Y="32.91" Z="0"/>
					<Vertex X="45" Y="31.5" Z="0"/>
					<Vertex X="37.92" Y="32.91" Z="0"/>
					<Vertex X="31.92" Y="36.92" Z="0"/>
					<Vertex X="27.91" Y="42.92" Z="0"/>
					<Vertex X="26.5" Y="50" Z="0"/>
					<Vertex X="27.91" Y="57.08" Z="0"/>
					<Vertex X="31.92" Y="63.08" Z="0"/>
					<Vertex X="37.92" Y="67.09" Z="0"/>
					<Vertex X="45" Y="68.5" Z="0"/>
					<Vertex X="52.08" Y="67.09" Z="0"/>
					<Vertex X="58.08" Y="63.08" Z="0"/>
					<Vertex X="62.09" Y="57.08" Z="0"/>
					<Vertex X="63.5" Y="50" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="2" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="115.5" Area="1047.6" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="2">
				<Attributes/>
				<Vertices>
					<Vertex X="138.5" Y="50" Z="0"/>
					<Vertex X="137.09" Y="42.92" Z="0"/>
					<Vertex X="133.08" Y="36.92" Z="0"/>
					<Vertex X="127.08" Y="32.91" Z="0"/>
					<Vertex X="120" Y="31.5" Z="0"/>
					<Vertex X="112.92" Y="32.91" Z="0"/>
					<Vertex X="106.92" Y="36.92" Z="0"/>
					<Vertex X="102.91" Y="42.92" Z="0"/>
					<Vertex X="101.5" Y="50" Z="0"/>
					<Vertex X="102.91" Y="57.08" Z="0"/>
					<Vertex X="106.92" Y="63.08" Z="0"/>
					<Vertex X="112.92" Y="67.09" Z="0"/>
					<Vertex X="120" Y="68.5" Z="0"/>
					<Vertex X="127.08" Y="67.09" Z="0"/>
					<Vertex X="133.08" Y="63.08" Z="0"/>
					<Vertex X="137.09" Y="57.08" Z="0"/>
					<Vertex X="138.5" Y="50" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="3" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="115.5" Area="1047.6" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="3">
				<Attributes/>
				<Vertices>
					<Vertex X="213.5" Y="50" Z="0"/>
					<Vertex X="212.09" Y="42.92" Z="0"/>
					<Vertex X="208.08" Y="36.92" Z="0"/>
					<Vertex X="202.08" Y="32.91" Z="0"/>
					<Vertex X="195" Y="31.5" Z="0"/>
					<Vertex X="187.92" Y="32.91" Z="0"/>
					<Vertex X="181.92" Y="36.92" Z="0"/>
					<Vertex X="177.91" Y="42.92" Z="0"/>
					<Vertex X="176.5" Y="50" Z="0"/>
					<Vertex X="177.91" Y="57.08" Z="0"/>
					<Vertex X="181.92" Y="63.08" Z="0"/>
					<Vertex X="187.92" Y="67.09" Z="0"/>
					<Vertex X="195" Y="68.5" Z="0"/>
					<Vertex X="202.08" Y="67.09" Z="0"/>
					<Vertex X="208.08" Y="63.08" Z="0"/>
					<Vertex X="212.09" Y="57.08" Z="0"/>
					<Vertex X="213.5" Y="50" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="4" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="115.5" Area="1047.6" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="4">
				<Attributes/>
				<Vertices>
					<Vertex X="288.5" Y="50" Z="0"/>
					<Vertex X="287.09" Y="42.92" Z="0"/>
					<Vertex X="283.08" Y="36.92" Z="0"/>
					<Vertex X="277.08" Y="32.91" Z="0"/>
					<Vertex X="270" Y="31.5" Z="0"/>
					<Vertex X="262.92" Y="32.91" Z="0"/>
					<Vertex X="256.92" Y="36.92" Z="0"/>
					<Vertex X="252.91" Y="42.92" Z="0"/>
					<Vertex X="251.5" Y="50" Z="0"/>
					<Vertex X="252.91" Y="57.08" Z="0"/>
					<Vertex X="256.92" Y="63.08" Z="0"/>
					<Vertex X="262.92" Y="67.09" Z="0"/>
					<Vertex X="270" Y="68.5" Z="0"/>
					<Vertex X="277.08" Y="67.09" Z="0"/>
					<Vertex X="283.08" Y="63.08" Z="0"/>
					<Vertex X="287.09" Y="57.08" Z="0"/>
					<Vertex X="288.5" Y="50" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="5" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="115.5" Area="1047.6" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="5">
				<Attributes/>
				<Vertices>
					<Vertex X="363.5" Y="50" Z="0"/>
					<Vertex X="362.09" Y="42.92" Z="0"/>
					<Vertex X="358.08" Y="36.92" Z="0"/>
					<Vertex X="352.08" Y="32.91" Z="0"/>
					<Vertex X="345" Y="31.5" Z="0"/>
					<Vertex X="337.92" Y="32.91" Z="0"/>
					<Vertex X="331.92" Y="36.92" Z="0"/>
					<Vertex X="327.91" Y="42.92" Z="0"/>
					<Vertex X="326.5" Y="50" Z="0"/>
					<Vertex X="327.91" Y="57.08" Z="0"/>
					<Vertex X="331.92" Y="63.08" Z="0"/>
					<Vertex X="337.92" Y="67.09" Z="0"/>
					<Vertex X="345" Y="68.5" Z="0"/>
					<Vertex X="352.08" Y="67.09" Z="0"/>
					<Vertex X="358.08" Y="63.08" Z="0"/>
					<Vertex X="362.09" Y="57.08" Z="0"/>
					<Vertex X="363.5" Y="50" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="6" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="115.5" Area="1047.6" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="6">
				<Attributes/>
				<Vertices>
					<Vertex X="63.5" Y="130" Z="0"/>
					<Vertex X="62.09" Y="122.92" Z="0"/>
					<Vertex X="58.08" Y="116.92" Z="0"/>
					<Vertex X="52.08" Y="112.91" Z="0"/>
					<Vertex X="45" Y="111.5" Z="0"/>
					<Vertex X="37.92" Y="112.91" Z="0"/>
					<Vertex X="31.92" Y="116.92" Z="0"/>
					<Vertex X="27.91" Y="122.92" Z="0"/>
					<Vertex X="26.5" Y="130" Z="0"/>
					<Vertex X="27.91" Y="137.08" Z="0"/>
					<Vertex X="31.92" Y="143.08" Z="0"/>
					<Vertex X="37.92" Y="147.09" Z="0"/>
					<Vertex X="45" Y="148.5" Z="0"/>
					<Vertex X="52.08" Y="147.09" Z="0"/>
					<Vertex X="58.08" Y="143.08" Z="0"/>
					<Vertex X="62.09" Y="137.08" Z="0"/>
					<Vertex X="63.5" Y="130" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="7" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="115.5" Area="1047.6" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="7">
				<Attributes/>
				<Vertices>
					<Vertex X="138.5" Y="130" Z="0"/>
					<Vertex X="137.09" Y="122.92" Z="0"/>
					<Vertex X="133.08" Y="116.92" Z="0"/>
					<Vertex X="127.08" Y="112.91" Z="0"/>
					<Vertex X="120" Y="111.5" Z="0"/>
					<Vertex X="112.92" Y="112.91" Z="0"/>
					<Vertex X="106.92" Y="116.92" Z="0"/>
					<Vertex X="102.91" Y="122.92" Z="0"/>
					<Vertex X="101.5" Y="130" Z="0"/>
					<Vertex X="102.91" Y="137.08" Z="0"/>
					<Vertex X="106.92" Y="143.08" Z="0"/>
					<Vertex X="112.92" Y="147.09" Z="0"/>
					<Vertex X="120" Y="148.5" Z="0"/>
					<Vertex X="127.08" Y="147.09" Z="0"/>
					<Vertex X="133.08" Y="143.08" Z="0"/>
					<Vertex X="137.09" Y="137.08" Z="0"/>
					<Vertex X="138.5" Y="130" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="8" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="115.5" Area="1047.6" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="8">
				<Attributes/>
				<Vertices>
					<Vertex X="213.5" Y="130" Z="0"/>
					<Vertex X="212.09" Y="122.92" Z="0"/>
					<Vertex X="208.08" Y="116.92" Z="0"/>
					<Vertex X="202.08" Y="112.91" Z="0"/>
					<Vertex X="195" Y="111.5" Z="0"/>
					<Vertex X="187.92" Y="112.91" Z="0"/>
					<Vertex X="181.92" Y="116.92" Z="0"/>
					<Vertex X="177.91" Y="122.92" Z="0"/>
					<Vertex X="176.5" Y="130" Z="0"/>
					<Vertex X="177.91" Y="137.08" Z="0"/>
					<Vertex X="181.92" Y="143.08" Z="0"/>
					<Vertex X="187.92" Y="147.09" Z="0"/>
					<Vertex X="195" Y="148.5" Z="0"/>
					<Vertex X="202.08" Y="147.09" Z="0"/>
					<Vertex X="208.08" Y="143.08" Z="0"/>
					<Vertex X="212.09" Y="137.08" Z="0"/>
					<Vertex X="213.5" Y="130" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="9" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="115.5" Area="1047.6" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="9">
				<Attributes/>
				<Vertices>
					<Vertex X="288.5" Y="130" Z="0"/>
					<Vertex X="287.09" Y="122.92" Z="0"/>
					<Vertex X="283.08" Y="116.92" Z="0"/>
					<Vertex X="277.08" Y="112.91" Z="0"/>
					<Vertex X="270" Y="111.5" Z="0"/>
					<Vertex X="262.92" Y="112.91" Z="0"/>
					<Vertex X="256.92" Y="116.92" Z="0"/>
					<Vertex X="252.91" Y="122.92" Z="0"/>
					<Vertex X="251.5" Y="130" Z="0"/>
					<Vertex X="252.91" Y="137.08" Z="0"/>
					<Vertex X="256.92" Y="143.08" Z="0"/>
					<Vertex X="262.92" Y="147.09" Z="0"/>
					<Vertex X="270" Y="148.5" Z="0"/>
					<Vertex X="277.08" Y="147.09" Z="0"/>
					<Vertex X="283.08" Y="143.08" Z="0"/>
					<Vertex X="287.09" Y="137.08" Z="0"/>
					<Vertex X="288.5" Y="130" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="10" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="115.5" Area="1047.6" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="10">
				<Attributes/>
				<Vertices>
					<Vertex X="363.5" Y="130" Z="0"/>
					<Vertex X="362.09" Y="122.92" Z="0"/>
					<Vertex X="358.08" Y="116.92" Z="0"/>
					<Vertex X="352.08" Y="112.91" Z="0"/>
					<Vertex X="345" Y="111.5" Z="0"/>
					<Vertex X="337.92" Y="112.91" Z="0"/>
					<Vertex X="331.92" Y="116.92" Z="0"/>
					<Vertex X="327.91" Y="122.92" Z="0"/>
					<Vertex X="326.5" Y="130" Z="0"/>
					<Vertex X="327.91" Y="137.08" Z="0"/>
					<Vertex X="331.92" Y="143.08" Z="0"/>
					<Vertex X="337.92" Y="147.09" Z="0"/>
					<Vertex X="345" Y="148.5" Z="0"/>
					<Vertex X="352.08" Y="147.09" Z="0"/>
					<Vertex X="358.08" Y="143.08" Z="0"/>
					<Vertex X="362.09" Y="137.08" Z="0"/>
					<Vertex X="363.5" Y="130" Z="0"/>
				</Vertices>
			</Region>
		</Regions>
		<Plots/>
	</Annotation>
</Annotations>
